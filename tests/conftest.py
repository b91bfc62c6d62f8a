pytest_plugins = ["tests.support.drivers", "tests.support.fixtures", "tests.support.fleet"]
