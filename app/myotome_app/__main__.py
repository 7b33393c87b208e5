from myotome_app.cli import main

main()
