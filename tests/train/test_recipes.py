import pytest

from reflexi.agent.errors import UserError
from reflexi.train import recipe

GOOD = (
    'name = "n"\nbase = "b"\n[data]\nsources = ["starter"]\n[[stage]]\nmethod = "ctrl"\nsteps = 1\nlearning-rate = 1\n'
)


@pytest.mark.parametrize("path", sorted(recipe.BUNDLED.glob("*.toml")), ids=lambda path: path.stem)
def test_bundled_recipes_load(path):
    assert recipe.load(path.stem, processes=8).stages


def test_paths_start_at_the_recipe_however_it_was_saved(tmp_path):
    (tmp_path / "mine.jsonl").touch()
    (tmp_path / "r.toml").write_bytes(("\ufeff" + GOOD.replace("starter", "mine.jsonl").replace("\n", "\r\n")).encode())
    assert recipe.load(str(tmp_path / "r.toml")).data.sources == [str(tmp_path.resolve() / "mine.jsonl")]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("steps = 1", "step = 1", "cannot set step"),
        ("steps = 1\n", "", "needs steps"),
        ("steps = 1", "steps = 0", "too small"),
        ("steps = 1", 'steps = "1"', "takes int"),
        ('"ctrl"', '"ppo"', "takes warm-start"),
        ('"ctrl"', '"ctrl"\nbatch = 3', "multiple of a group"),
        ('"ctrl"', '"distill"', "needs a teacher"),
        ("starter", "nowhere.jsonl", "neither a task file"),
        ('name = "n"', 'name = "../n"', "names a file"),
        ('name = "n"', "version = 2", "this reflexi reads 1"),
    ],
)
def test_a_bad_recipe_names_the_cause(tmp_path, old, new, cause):
    (tmp_path / "r.toml").write_text(GOOD.replace(old, new))
    with pytest.raises(UserError, match=cause):
        recipe.load(str(tmp_path / "r.toml"))
