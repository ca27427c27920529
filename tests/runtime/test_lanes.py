import pytest

from regard.errors import NotReadyError
from regard.runtime.lanes import Errand, Lanes
from regard.runtime.work_queue import WorkQueue


def taken(queue, rows):
    return [job.item for job in queue.take(rows, wait=False)]


def test_requests_take_turns():
    queue = WorkQueue()
    queue.put("aaaa")
    queue.put("b")
    assert taken(queue, 3) == ["a", "b", "a"]


def test_nothing_overtakes_a_job_that_needs_more_rows():
    queue = WorkQueue()
    queue.put(["wide"], rows_each=4)
    queue.put(["narrow"])
    assert taken(queue, 3) == []
    assert taken(queue, 5) == ["wide", "narrow"]


def test_a_cancelled_request_leaves_the_queue():
    queue = WorkQueue()
    queue.put("aa").cancel()
    queue.put("b")
    assert taken(queue, 9) == ["b"]


class Reciprocals:
    room = 2

    def advance(self, joining, alone):
        return [(number, 1 / number) for number in joining]

    def clear(self):
        pass


def test_a_lane_outlives_a_failure_and_finishes_its_work_before_it_closes():
    lanes = Lanes("test", 2, 2, lambda _: Reciprocals())
    for items in ([0], [Errand(lambda _: 1 / 0)]):
        with pytest.raises(ZeroDivisionError):
            lanes.queue.put(items).result(10)
    accepted = lanes.queue.put([1, 2, Errand(lambda engine: engine.room), 4])
    lanes.close()
    assert accepted.result(0) == [1, 0.5, 2, 0.25]
    with pytest.raises(NotReadyError):
        lanes.queue.put([1])
