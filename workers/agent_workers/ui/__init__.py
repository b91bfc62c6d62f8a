"""The runs page: what an operator needs to see and do that Flower can't know.

Pages are whole HTML documents that work without scripts. `assets/live.js` keeps one fresh by fetching it again.
"""

from fastapi import APIRouter

from agent_workers.ui import actions, pages, signin

__all__ = ["router"]

router = APIRouter(include_in_schema=False)
for _part in (signin, pages, actions):
    router.include_router(_part.router)
