# yaml-language-server: $schema=../../docs/policy.schema.json
# Each region has its own quota, which is lower during that region's peak. The
# hours follow the local clocks through daylight saving time.
identify:
  labels: {region: {header: X-Region}}

rules:
  - name: per-region
    per: [labels.region]
    limit: 500/s   # off peak
    overrides:
      - match: {labels: {region: eu}}
        when: {days: mon-fri, hours: "09:00-18:00", zone: Europe/Berlin}
        limit: 100/s
      - match: {labels: {region: us}}
        when: {days: mon-fri, hours: "09:00-17:00", zone: America/New_York}
        limit: 200/s
      # Friday and Saturday nights, which run into the next morning.
      - match: {labels: {region: cn}}
        when: {days: [fri, sat], hours: "20:00-02:00", zone: Asia/Shanghai}
        limit: 300/s
