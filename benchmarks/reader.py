"""The scripted model that every contender calls.

A prompt is `<token> <calls> <bytes>`. The model reads that many pages of that size, one a turn,
and answers with the token. It fails a run that does not show it every page whole.
"""

from agentkit_client.testing import call, fail, say
from benchmarks.contenders.pages import page


def model(request):
    token, calls, size = request.prompt.split()
    read = request.tool_results
    if any(text != page(number, int(size)) for number, text in enumerate(read)):
        return fail("a page came back changed")
    if len(read) == int(calls):
        return say(token)
    return call("read_page", number=len(read), size=int(size))
