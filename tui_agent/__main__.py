import sys

from tui_agent.cli.main import main

sys.exit(main())
