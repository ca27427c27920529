# docker compose -f docker/compose.yaml up gpu     (or cpu)
name: regard

x-server: &server
  ports: ["127.0.0.1:8000:8000"]
  environment: [REGARD_API_KEY]
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped
  # Longer than --drain-delay-s and --drain-timeout-s together.
  stop_grace_period: 310s
  healthcheck:
    test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/readyz')"]
    interval: 10s
    start_period: 120s

services:
  gpu:
    <<: *server
    profiles: [gpu]
    image: regard:0.1.0
    build: {context: .., target: gpu}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]
  cpu:
    <<: *server
    profiles: [cpu]
    image: regard:0.1.0-cpu
    build: {context: .., target: cpu}
