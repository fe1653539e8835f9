from chatvault.cli.main import main

raise SystemExit(main())
