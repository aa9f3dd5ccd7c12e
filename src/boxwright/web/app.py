"""The routes, their guards and the page's files, put together."""

from fastapi import FastAPI
from fastapi.routing import APIRoute
from starlette.types import ASGIApp

from boxwright import __version__
from boxwright.station.service_tables import HttpTable
from boxwright.station.words import Words
from boxwright.web.access import OtherSitesGuard, Tokens
from boxwright.web.answers import REFUSALS, answer_errors_with_refusals
from boxwright.web.page_files import page_router
from boxwright.web.routes import (
    backup,
    challenges,
    commands,
    drafts,
    history,
    jobs,
    reports,
    review,
    setup,
    status,
)
from boxwright.web.shared import ReviewContext, StationContext
from boxwright.web.uploads import BodyLimits

_ROUTES = (commands, challenges, status, history, setup, review, jobs, drafts, reports, backup)

_DESCRIPTION = (
    "A part is good only if the answer has the status 200 and its `verdict` is `PASS`. "
    "A request that is refused has no verdict."
)


def create_app(
    shared: StationContext, reviews: ReviewContext, table: HttpTable, tokens: Tokens, words: Words
) -> ASGIApp:
    """Return the application that the server runs."""
    app = FastAPI(
        title="Boxwright station",
        version=__version__,
        description=_DESCRIPTION,
        responses=REFUSALS,
        generate_unique_id_function=_operation_name,
        # Both pages load their scripts from the internet.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.shared = shared
    app.state.reviews = reviews
    app.state.tokens = tokens
    answer_errors_with_refusals(app)
    for module in _ROUTES:
        app.include_router(module.router)
    app.include_router(page_router("index.html", words))
    return OtherSitesGuard(BodyLimits(app, table), table)


def create_review_app(reviews: ReviewContext, table: HttpTable, words: Words) -> ASGIApp:
    """Return the application of `boxwright review`, which has the same guards and no tokens."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.state.reviews = reviews
    app.state.tokens = Tokens([], reviews.folder, may_operate_without=True)
    answer_errors_with_refusals(app)
    app.include_router(page_router("review.html", words))
    app.include_router(review.router)
    return OtherSitesGuard(BodyLimits(app, table), table)


def _operation_name(route: APIRoute) -> str:
    """Clients that are generated from the schema name their methods after this."""
    return route.name
