"""Looks into an agent's stored configuration."""

import sqlite3
from contextlib import closing

from meshpass._internal.xds.type_urls import CLUSTER, FILTERS, LISTENER
from tests.support.waiting import until


def query(agent, statement, *values):
    uri = f"file:{agent.store}/xds.sqlite?mode=rw"
    try:
        with closing(sqlite3.connect(uri, uri=True)) as db, db:
            return db.execute(statement, values).fetchall()
    except sqlite3.OperationalError:  # not made yet
        return []


def stored(agent, type_url):
    return {
        name for (name,) in query(agent, "SELECT name FROM resources WHERE type_url = ?", type_url)
    }


def restart(agent):
    """By SIGKILL, once all that Envoy has asked for is stored."""
    agent.until(
        lambda: {(CLUSTER,), (LISTENER,)} <= set(query(agent, "SELECT type_url FROM types"))
    )
    agent.until(lambda: stored(agent, FILTERS) >= _filters_in_envoy(agent))
    agent.kill()
    until(lambda: agent.admin("/ready").status == 0, "Envoy to end with its agent")
    return agent.start()


def _filters_in_envoy(agent):
    """They come after the listeners, so a later write may have them."""
    dump = agent.admin("/config_dump?resource=ecds_filters")
    filters = dump.json.get("configs", ()) if dump.status == 200 else ()
    return {item["ecds_filter"]["name"] for item in filters}
