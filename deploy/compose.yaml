# A server, a worker and Prometheus on one machine. docs/service.md has the steps before `up`.
name: twinrun

services:
  server:
    image: twinrun
    command:
      - serve
      - --listen=0.0.0.0:7447
      - --tls-cert=/run/secrets/certificate
      - --tls-key=/run/secrets/key
    ports:
      - 127.0.0.1:7447:7447
      - 127.0.0.1:7448:7448
    secrets: [certificate, key]
    volumes: [home:/var/lib/twinrun]
    restart: unless-stopped

  worker:
    image: twinrun-worker
    command: [worker, --server=server:7447, --ca=/run/secrets/certificate]
    # Unlike a file, this is out of the jobs' reach once the worker has started.
    env_file:
      - path: secrets/worker.env
        required: false
    secrets: [certificate]
    # Remove this on a machine with no GPU.
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]
    # Data loaders pass their batches through shared memory.
    shm_size: 4gb
    # It finishes its runs when it is stopped.
    stop_grace_period: 1h
    cap_drop: [ALL]
    restart: unless-stopped
    depends_on: [server]

  prometheus:
    image: prom/prometheus:v2.42.0
    ports:
      - 127.0.0.1:9090:9090
    secrets: [certificate, viewer-token]
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
      - metrics:/prometheus
    restart: unless-stopped

secrets:
  certificate: {file: secrets/certificate.pem}
  key: {file: secrets/key.pem}
  viewer-token: {file: secrets/viewer.token}

volumes:
  home:
  metrics:
