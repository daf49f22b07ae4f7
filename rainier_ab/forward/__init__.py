"""Forward tests on paper: shadows, paper accounts, halts and approvals. No broker is connected."""
