import pytest

from reflexi.agent.errors import UserError
from reflexi.agent.project import settings
from reflexi.agent.project.home import settings_file


def test_flags_beat_the_environment_then_the_project_then_the_user(repo, monkeypatch):
    def model(**flags):
        return settings.load(repo.root, repo.root, **flags).model

    settings.remember_model("user")
    assert model() == "user"
    repo.write({"pyproject.toml": "\ufeff[tool.reflexi]\r\nmodel = 'project'\r\n"})
    assert model() == "project"
    monkeypatch.setenv("REFLEXI_MODEL", "environment")
    assert (model(model=None), model(model="flag")) == ("environment", "flag")


@pytest.mark.parametrize("line", ["sandbox = false", "allow = ['network']", "apply = true", "python = './run'"])
def test_a_repository_cannot_loosen_anything(repo, line):
    repo.write({"pyproject.toml": f"[tool.reflexi]\n{line}\n"})
    with pytest.raises(UserError, match="cannot set"):
        settings.load(repo.root, repo.root)


def test_allowances_are_remembered_for_one_repository(repo, tmp_path):
    settings_file().write_text(f"version = 1\n# Mine.\n[repository.'{repo.root}']\nallow = ['network']\n")
    settings.remember_model("smollm2-360m")
    assert settings.load(repo.root, repo.root, allow=["env:A"]).allow == ["network", "env:A"]
    assert settings.load(tmp_path, tmp_path) == settings.Settings(model="smollm2-360m")
    assert "# Mine." in settings_file().read_text()
