from nod_cli.main import main

main()
