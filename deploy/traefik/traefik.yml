# Traefik on port 8080, with the routes of adaptived.yml. See docs/gateways.md.

entryPoints:
  web:
    address: ":8080"

providers:
  file:
    filename: /etc/traefik/adaptived.yml

global:
  checkNewVersion: false
