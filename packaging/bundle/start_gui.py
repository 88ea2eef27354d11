from rawdenoise_gui.gui.app import main

raise SystemExit(main())
