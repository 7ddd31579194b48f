"""What every `Runner` must do. A subclass gives `runner`: `models.two_inputs()`, for 1 to 8 rows."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.support import models
from tests.support.helpers import fails


def feeds(rows, seed=0):
    return {"a": models.random(rows, 4, seed=seed), "b": np.arange(rows * 4).reshape(rows, 4) + seed}


def check(outputs, given):
    assert list(outputs) == ["total", "negated"]
    np.testing.assert_allclose(outputs["total"], given["a"] + given["b"], rtol=1e-6)
    np.testing.assert_array_equal(outputs["negated"], -given["a"])


class RunnerContract:
    def test_it_describes_its_tensors(self, runner):
        assert list(runner.inputs) == ["a", "b"]
        assert (runner.inputs["a"].dtype, runner.inputs["a"].shape) == (np.float32, (-1, 4))

    def test_outputs_outlive_later_runs_and_the_runner(self, runner):
        given = [feeds(rows, seed) for seed, rows in enumerate([2, 2, 2, 2, 2, 8, 1, 2, 2, 2, 2])]
        results = [runner.run(feed) for feed in given]
        runner.close()
        for outputs, feed in zip(results, given, strict=True):
            check(outputs, feed)

    def test_arrays_need_not_be_contiguous_or_native(self, runner):
        given = {"a": models.random(4, 6).T[::-2], "b": np.broadcast_to(np.int64(3), (3, 4))}
        check(runner.run(given), given)
        check(runner.run(given | {"a": given["a"].astype(">f4")}), given)

    def test_it_writes_into_given_arrays(self, runner):
        target = np.zeros((2, 4), np.float32)
        outputs = runner.run(feeds(2), out={"total": target})
        assert outputs["total"] is target
        check(outputs, feeds(2))
        with fails("shape-mismatch", "total"):
            runner.run(feeds(3), out={"total": target})

    def test_mistakes_are_named_and_do_no_harm(self, runner):
        good = feeds(2)
        mistakes = [
            ({"A": good["a"], "b": good["b"]}, "input-name", "`A`"),
            ({"a": good["a"]}, "input-name", "`b` was not given"),
            (good["a"], "input-name", "by name"),
            (good | {"a": good["a"].astype(np.float64)}, "input-type", "float64"),
            (good | {"a": good["a"][0]}, "shape-mismatch", "number of axes"),
            (good | {"a": models.random(2, 5)}, "shape-mismatch", "(2, 5)"),
            (good | {"a": models.random(3, 4)}, "shape-mismatch", "(3, 4)"),
        ]
        for given, code, text in mistakes:
            with fails(code, text):
                runner.run(given)
            check(runner.run(good), good)

    def test_threads_get_their_own_results(self, runner):
        given = [feeds(1 + seed // 50 % 8, seed) for seed in range(400)]
        with ThreadPoolExecutor(8) as pool:
            for outputs, feed in zip(pool.map(runner.run, given), given, strict=True):
                check(outputs, feed)

    def test_closing_twice_is_fine_and_running_is_not(self, runner):
        runner.close()
        runner.close()
        with fails("runner-closed"):
            runner.run(feeds(1))
