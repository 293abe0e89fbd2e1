# Before a model server: each API key gets a like share of its time, and waits for a turn.
identify:
  key: {header: Authorization}

resources:
  - match: /v1/*
    max_wait: 30s
