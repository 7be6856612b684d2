"""The parser of event streams, whatever the server writes and wherever the network cuts it."""

import asyncio
import itertools

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agentkit_client import MessageTooLargeError
from agentkit_client._conductor.event_stream import StreamCursor
from agentkit_client._transport.sse import Frame, FrameParser, LibraryParser

LINE = st.text(st.sampled_from('ab {}":|é\u2028\x85\x0b\t'), max_size=6)
PLAIN = st.builds("id:{}\nevent:{}\ndata:{{{}\n\n".format, st.integers(0, 99), st.just("e"), LINE)
MODELS = st.builds("{}data: {{{}\n\n".format, st.sampled_from(["", "event: a.b\n"]), LINE)
ODD = st.sampled_from(
    [*"\n\r :", "\n\n", "\r\n", ":beat\n\n", "id:", "id:7\n", "event:x\n", "data:", "data: y\n\n"]
)
CUTS = st.lists(st.integers(0, 200), max_size=8)
patient = settings(deadline=None, database=None, suppress_health_check=[HealthCheck.too_slow])


def parse(stream, cuts=(), limit=10_000, **options):
    async def feed_all():
        parser, data = FrameParser("the stream", limit, **options), stream.encode()
        chunks = [data[a:b] for a, b in itertools.pairwise([0, *sorted(cuts), None])]
        return [frame for chunk in chunks for frame in await parser.feed(chunk)]

    return asyncio.run(feed_all())


@settings(patient, max_examples=400)
@given(st.lists(PLAIN | MODELS | ODD | LINE, max_size=10), CUTS, st.booleans())
def test_the_fast_path_gives_the_librarys_events(pieces, cuts, cut_between_pieces):
    async def by_the_library():
        return await (await LibraryParser.create()).parse(stream)

    stream = "".join(pieces) + "\n\n"
    if cut_between_pieces:
        cuts = itertools.accumulate(len(piece.encode()) for piece in pieces)
    assert parse(stream, cuts) == asyncio.run(by_the_library())


@pytest.mark.parametrize(
    ("stream", "expected"),
    [
        ("data: Hello\n\ndata:  big\n\ndata:world\n\n", ["Hello", " big", "world"]),
        ("data: a\ndata:\ndata\n\n", ["a\n\n"]),
        ("data:  \r\ndata: |b\r\n\r\n", [" \n|b"]),
        ("\ufeffdata: a\n\n", ["a"]),
        (f"retry: {'9' * 30}\nretry: soon\ndata: a\nunknown\n\n\n", ["a"]),
    ],
)
def test_data_is_read_as_the_standard_says(stream, expected, caplog):
    for cuts in ((), range(len(stream))):
        assert [frame.data for frame in parse(stream, cuts)] == expected
    assert not caplog.text


@patient
@given(st.lists(st.text(st.sampled_from("ab |}\n"), max_size=8), max_size=6), CUTS)
def test_pasted_text_arrives_whole(texts, cuts):
    frames = parse("".join(f"data: {text}\n\n" for text in texts), cuts, pasted_text=True)
    assert "".join(frame.data for frame in frames) == "".join(texts)


def test_allowing_for_pasted_text_leaves_a_proper_stream_alone():
    stream = '\ndata: {"a": 1}\n\n\n: ping\n\ndata: a\ndata: b\nid: 1\n\nevent: error\ndata: c\n\n'
    assert parse(stream, pasted_text=True) == parse(stream)


@pytest.mark.parametrize("cuts", [(), range(300)])
def test_the_size_limit_is_for_one_event(cuts):
    assert len(parse("data: small\n\n" * 20, cuts, limit=20)) == 20
    with pytest.raises(MessageTooLargeError):
        parse("data: small\ndata: small\n\n", cuts, limit=20)


SERIES = st.builds(
    lambda first, text: [f'{{"id":{first + n},"type":"{text}"}}' for n in range(8)],
    st.sampled_from([1, 1, 9, 9, 17]),
    st.sampled_from(["a", "a", "b", ""]),
)
STRAYS = st.lists(st.sampled_from(["junk", "{}", '{"id":9}', '{"id":12}']), max_size=1)


@patient
@given(st.lists(st.tuples(SERIES, STRAYS, st.booleans()), max_size=6))
def test_events_taken_in_bulk_are_those_taken_one_by_one(batches):
    bulk, single = StreamCursor(), StreamCursor()
    for series, strays, rewinds in batches:
        frames = [Frame("named", data, "") for data in series + strays]
        assert bulk.fresh(frames) == [each for one in frames for each in single.fresh([one])]
        assert bulk.resume_after == single.resume_after
        if rewinds:
            bulk.rewind()
            single.rewind()
