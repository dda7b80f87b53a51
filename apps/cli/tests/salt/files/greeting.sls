greeting:
  test.succeed_with_changes
