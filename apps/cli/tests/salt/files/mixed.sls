unchanged:
  test.succeed_without_changes:
    - name: another name
with changes:
  cmd.run:
    - name: printf 'one\ntwo'
warned:
  test.configurable_test_state:
    - changes: false
    - comment: "first line\nsecond line"
    - warnings: [{{ 'a long warning that has to be wrapped ' * 4 }}]
nested:
  module.run:
    - test.arg_clean: [1.5, [a, [b]], {c: null}]
broken:
  test.fail_without_changes:
    - comment: the disk is full
