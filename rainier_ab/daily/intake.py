"""Taking in new scrapes unattended. A source that is refused gives its error, and stops nothing."""

import os
from datetime import UTC, datetime

from rainier_ab.digests import digest
from rainier_ab.errors import InvalidOptionError, RainierError
from rainier_ab.market.intake import database_digest, files_to_take, follow_database, take_inbox
from rainier_ab.workspace import Workspace

DATABASE_VARIABLE = "RAINIER_AB_DATABASE_URL"


def take_files(workspace: Workspace, now: datetime | None = None) -> list[str]:
    """Ingest the inbox's new and changed files, and give the refusals that still stand."""
    return take_inbox(workspace.store, workspace.calendar, workspace.inbox, now)


def unread_files(workspace: Workspace, now: datetime | None = None) -> list[str]:
    """The name, size and time of each file that `take_files` would read now. This only reads."""
    return files_to_take(workspace.store, workspace.inbox, now or datetime.now(UTC))


def take_database(workspace: Workspace, now: datetime | None = None) -> list[str]:
    """Ingest what is new in the database that RAINIER_AB_DATABASE_URL names. Give its faults."""
    try:
        if not (url := _database_url()):
            return []
        return follow_database(workspace.store, workspace.calendar, url, now or datetime.now(UTC))
    except RainierError as error:
        return [str(error)]


def database_state(workspace: Workspace, now: datetime | None = None) -> str:
    """A hash of what `take_database` would fetch now, or "" with no database. This only reads."""
    try:
        if not (url := _database_url()):
            return ""
        return database_digest(workspace.store, workspace.calendar, url, now or datetime.now(UTC))
    except RainierError as error:
        return digest(str(error))


def _database_url() -> str | None:
    url = os.environ.get(DATABASE_VARIABLE)
    # Anything else would be taken for a file's name, and quoted in the error.
    if url and not (url.startswith("postgres") and "://" in url):
        raise InvalidOptionError(f"{DATABASE_VARIABLE} must start with postgresql://.")
    return url
