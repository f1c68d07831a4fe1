# A RealSense camera on this machine, for programs on this machine:
#     docker compose -f deploy/compose.yaml up --build
name: bodyforest
services:
  bodyforest:
    build:
      context: ..
      target: cpu
    # Plain text is acceptable only because the ports below are published on loopback.
    command: [serve, --source, "${BODYFOREST_SOURCE:-realsense}", --insecure]
    ports:
      - 127.0.0.1:50051:50051
      - 127.0.0.1:8051:8051
    volumes:
      - kernels:/var/cache/bodyforest
      # A camera that is plugged in again gets new device files, which `devices:` would not show.
      - /dev:/dev
    device_cgroup_rules:
      - c 81:* rw # video4linux
      - c 189:* rw # USB
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
volumes:
  kernels:
