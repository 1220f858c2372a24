"""Hardness testing: conversion between scales, and the measurement of Vickers indentations in micrographs."""
