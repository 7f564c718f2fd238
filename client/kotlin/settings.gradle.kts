rootProject.name = "verifyop"
