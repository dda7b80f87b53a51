pass on:
  runner.event.send:
    - args:
      - tag: passed/on
      - data: {id: db-1}
