"""The guard takes and drops the loop lock as a task crosses between its own code and libraries."""
