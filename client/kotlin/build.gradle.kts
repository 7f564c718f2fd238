import org.jetbrains.kotlin.gradle.dsl.JvmTarget

plugins {
    kotlin("jvm") version "2.3.20"
}

group = "dev.verifyop"
version = "0.1.0"

repositories { mavenCentral() }

// Android apps can use Java 8 bytecode.
java { targetCompatibility = JavaVersion.VERSION_1_8 }
kotlin { compilerOptions { jvmTarget = JvmTarget.JVM_1_8 } }
