cameras:
  door:
    url: "rtsp://viewer:${DOOR_PASSWORD}@192.0.2.1/stream2"
    masks:
      - [0.7, 0, 1, 0.3]  # a screen: left, top, right, bottom
  yard:
    url: "rtsp://viewer:${RECORDER_PASSWORD}@192.0.2.2/cam/realmonitor?channel=2&subtype=1"
    zones:
      - [[0, 0.4], [0.6, 0.3], [1, 1], [0, 1]]  # inside the fence

rules:
  - classes: [fall]
  - classes: [fight]
    cameras: [yard]
    threshold: 0.8
    min_seconds: 2
    cooldown_seconds: 60
