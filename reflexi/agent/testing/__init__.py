"""Running a project's checks on candidate code, inside the sandbox."""
