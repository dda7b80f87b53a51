again:
  local.event.send:
    - tgt: db-1
    - arg: [storm/again]
