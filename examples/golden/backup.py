import subprocess


def back_up(uploaded_name):
    subprocess.run(f"cp uploads/{uploaded_name} backups/", shell=True, check=True)
