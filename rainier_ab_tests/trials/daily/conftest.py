from rainier_ab_tests.feed import fed_workspace, shadow_clock  # noqa: F401
from rainier_ab_tests.yahoo import waits, yahoo  # noqa: F401
