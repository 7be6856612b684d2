from tests.loop.conftest import make_for_provider, make_team, sent

__all__ = ["make_for_provider", "make_team", "sent"]
