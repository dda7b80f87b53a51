broken:
  local.test.echo:
    - tgt: {{ data['absent']['field'] }}
