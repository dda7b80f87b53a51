answer:
  runner.event.send:
    - args:
      - tag: answer
      - data: {id: {{ data["id"] | json }}}
