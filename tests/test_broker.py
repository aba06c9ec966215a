"""The embedded broker."""

import gc

from lrmt.scheduler.broker import create_app
from lrmt.scheduler.settings import Settings


def test_opening_the_broker_holds_no_connection_until_garbage_is_collected():
    settings = Settings.from_environment()
    settings.open_database()
    gc.disable()
    try:
        apps = [create_app(settings) for _ in range(3)]
        with apps[0].connection_for_write() as connection:
            assert connection.default_channel.session.get_bind().pool.checkedout() == 0
    finally:
        gc.enable()
