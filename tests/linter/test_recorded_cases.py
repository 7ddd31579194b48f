"""`lint` against what real TensorRT did with a thousand small models."""

import tarfile

import pytest

from benchmarks.lint_cases import lint_all, score, verdicts

# Their fault lies in the file, an output or an initializer that no node reads.
WITHOUT_A_NODE = ("empty_file", "truncated_file", "missing_external", "dangling_out")


@pytest.fixture(scope="module")
def run(test_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("cases")
    with tarfile.open(test_data("cases/models.tar.xz")) as archive:
        archive.extractall(folder, filter="data")

    def run(column, target, judge, step=1):
        """Every refused model, and each `step`th accepted one."""
        accepted = verdicts(test_data("cases/verdicts.tsv"), column)
        names = [name for index, name in enumerate(accepted) if index % step == 0 or not accepted[name]]
        reports = lint_all(names, next(folder.rglob("malformed")).parent, target, judge)
        return score(accepted, reports), reports

    return run


@pytest.mark.parametrize(("column", "target"), [("tensorrt_8.5", "8.5"), ("tensorrt_rtx_1.7", "rtx")])
def test_the_tables_predict_the_verdicts(run, column, target):
    result, _ = run(column, target, "tables")
    assert len(result.missed) <= 0.02 * len(result.refused), result.missed
    assert len(result.false_alarms) <= 0.01 * len(result.accepted), result.false_alarms


@pytest.mark.rtx
def test_lint_agrees_with_rtx_and_names_the_node(run):
    result, reports = run("tensorrt_rtx_1.7", "rtx", "builder", step=4)  # the builds take the time
    assert len(result.refused) > 400 and len(result.accepted) > 100
    assert (result.missed, result.false_alarms) == ([], [])
    for name in result.refused:
        where = reports[name][0].where
        assert "node " in where or where.startswith("initializer") or name.endswith(WITHOUT_A_NODE), name
