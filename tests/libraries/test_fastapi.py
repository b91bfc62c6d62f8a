"""`_AuthenticatedRoute` reads what a route takes from two undocumented attributes."""

from fastapi.routing import APIRoute
from pydantic import BaseModel

ADVICE = "FastAPI describes routes in another way. Adapt gateway/routing.py before raising the version cap."


class Order(BaseModel):
    item: str


def create(order: Order) -> None: ...
def search(shop: str, item: str = "", limit: int = 10) -> None: ...


def test_a_route_says_whether_it_takes_a_body():
    assert APIRoute("/orders", create, methods=["POST"]).body_field, ADVICE
    assert not APIRoute("/{shop}/orders", search).body_field, ADVICE


def test_a_route_lists_its_query_parameters():
    parameters = APIRoute("/{shop}/orders", search).dependant.query_params
    assert [each.alias for each in parameters] == ["item", "limit"], ADVICE
