from rainier_ab_tests.yahoo import waits, yahoo  # noqa: F401
