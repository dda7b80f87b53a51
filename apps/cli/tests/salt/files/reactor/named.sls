named:
  local.test.arg_clean:
    - tgt: web-1,db-1
    - tgt_type: list
    - args:
      - numbers: {{ data['numbers'] | json }}
      - when: '1:30'
