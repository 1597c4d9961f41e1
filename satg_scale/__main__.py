from satg_scale.cli import main

raise SystemExit(main())
