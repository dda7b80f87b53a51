answer:
  local.test.echo:
    - tgt: db-1
    - arg: [{{ data["data"]["word"] | json }}]
