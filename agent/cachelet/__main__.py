from cachelet.cli.main import main

main()
