from vessel_monai.cli import main

main()
