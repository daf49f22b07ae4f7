"""Taking in new scrapes unattended. A source that is refused gives its error, and stops nothing."""

import os
from datetime import UTC, datetime

from rainier_ab.errors import RainierError
from rainier_ab.market.inbox import take_inbox
from rainier_ab.workspace import Workspace

DATABASE_VARIABLE = "RAINIER_AB_DATABASE_URL"


def take_files(workspace: Workspace, now: datetime | None = None) -> list[str]:
    return take_inbox(workspace.store, workspace.calendar, workspace.inbox, now)


def take_database(workspace: Workspace, now: datetime | None = None) -> list[str]:
    if not (url := os.environ.get(DATABASE_VARIABLE)):
        return []
    # Anything else would be taken for a file's name, and quoted in the error.
    if not url.startswith("postgres") or "://" not in url:
        return [f"{DATABASE_VARIABLE} must start with postgresql://."]
    # It loads the database's driver, which a user with only an inbox does not need.
    from rainier_ab.market.database_intake import follow_database

    try:
        return follow_database(workspace.store, workspace.calendar, url, now or datetime.now(UTC))
    except RainierError as error:
        return [str(error)]
