echo:
  local.test.echo:
    - tgt: {{ data['id'] }}
    - arg:
      - {{ tag.split('/')[-1] }} for {{ data['id'] }}
