from a3c.cli import main

raise SystemExit(main())
