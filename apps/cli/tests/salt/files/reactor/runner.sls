positional:
  runner.test.arg:
    - arg: [1, two]
    - kwarg: {id: {{ data['id'] }}}
by signature:
  runner.test.sleep:
    - s_time: 0
