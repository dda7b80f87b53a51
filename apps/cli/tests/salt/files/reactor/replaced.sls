echo:
  local.test.echo:
    - tgt: db-1
    - arg: [its id replaces that of an earlier file]
