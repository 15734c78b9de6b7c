from nod_cli.entry import main

main()
