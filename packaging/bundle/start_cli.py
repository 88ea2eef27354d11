from rawdenoise_gui.cli.main import main

main()
