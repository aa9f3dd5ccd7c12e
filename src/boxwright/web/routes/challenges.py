"""Routes for showing a job's challenge parts. The status's `challenges` says which are due."""

from fastapi import APIRouter
from pydantic import Field

from boxwright.web.access import MAY_OPERATE, Operator
from boxwright.web.answers import JsonAnswer, Name, RequestModel
from boxwright.web.routes.status import StatusAnswer
from boxwright.web.shared import Web

router = APIRouter(tags=["Challenge parts"], dependencies=[MAY_OPERATE])


class ChallengeChoice(RequestModel):
    """One of the challenge parts that are due."""

    name: Name | None = Field(None, description="By default, the first.")


@router.put("/api/challenges/next", response_model=StatusAnswer)
async def announce_challenge(web: Web, caller: Operator, choice: ChallengeChoice) -> JsonAnswer:
    """Take the next part to come as this challenge part, though the station is not ready."""
    web.station.challenges.announce(choice.name, by=str(caller))
    return JsonAnswer(web.status())


@router.delete("/api/challenges/next", response_model=StatusAnswer)
async def cancel_challenge(web: Web) -> JsonAnswer:
    """Take that back. The challenge parts stay due."""
    web.station.challenges.cancel()
    return JsonAnswer(web.status())


@router.post("/api/challenges", response_model=StatusAnswer)
async def ask_for_challenges(web: Web, caller: Operator) -> JsonAnswer:
    """Make all challenge parts due now. The station is not ready until each has failed."""
    await web.commands.run(lambda: web.station.challenges.ask_again(by=str(caller)))
    return JsonAnswer(web.status())
